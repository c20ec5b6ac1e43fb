<!-- For WinSW 2. docs/windows.md says how to install it. -->
<service>
  <id>coincide</id>
  <name>coincide</name>
  <description>The hidden variable that a rig's sensors share.</description>
  <executable>%BASE%\Scripts\coincide.exe</executable>
  <startarguments>run C:\ProgramData\coincide\rig.toml</startarguments>
  <stoparguments>ctl C:\ProgramData\coincide\rig.toml stop</stoparguments>
  <stoptimeout>60 sec</stoptimeout>
  <onfailure action="restart" delay="10 sec"/>
  <!-- By then the network is up, and the clock has been set. -->
  <startmode>Automatic</startmode>
  <delayedAutoStart>true</delayedAutoStart>
  <serviceaccount>
    <domain>NT AUTHORITY</domain>
    <user>LocalService</user>
  </serviceaccount>
  <logpath>C:\ProgramData\coincide\logs</logpath>
  <log mode="roll-by-size"/>
</service>

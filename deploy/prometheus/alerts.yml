# docs/operations.md says what to do about each of these.
groups:
  - name: coincide
    rules:
      - alert: CoincideDown
        # A pod that is gone is no longer scraped, so it has no `up` to be 0. The second part finds a rig that was there
        # within the last day, by the label that outlasts its pods. The third finds that there is no daemon at all.
        expr: >-
          up{job="coincide"} == 0
          or (
            group by (job, app_kubernetes_io_instance) (last_over_time(up{job="coincide"}[1d]))
            unless on (app_kubernetes_io_instance) up{job="coincide"}
          )
          or on (job) absent(up{job="coincide"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The daemon does not answer."

      - alert: CoincideSensorsDisagree
        expr: coincide_sensor_disagrees == 1 or ignoring (sensor) coincide_alarm == 1
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ if $labels.sensor }}Sensor {{ $labels.sensor }} disagrees with the others.
            {{- else }}The sensors have stopped agreeing.{{ end }}

      - alert: CoincideJournalFailing
        expr: coincide_journal_failing == 1 or coincide_notices_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The journal cannot be written, or a notice cannot be sent: see the status."

      - alert: CoincideSensorChanged
        expr: coincide_sensor_changed == 1
        labels: {severity: warning}
        annotations:
          summary: "Sensor {{ $labels.sensor }} has changed for good."

      - alert: CoincideProcessNovel
        expr: coincide_novel == 1
        labels: {severity: warning}
        annotations:
          summary: "The whole rig is unlike its usual self."

      - alert: CoincideInputProblem
        expr: coincide_diagnoses > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Something is wrong with the input: see the status's diagnosis."

      - alert: CoincideSensorSilent
        expr: coincide_sensor_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Sensor {{ $labels.sensor }} sends nothing usable."

      - alert: CoincideNoRows
        expr: rate(coincide_rows_total[15m]) == 0 and rate(coincide_tuples_total[15m]) > 0
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: "Tuples are made, but no embeddings go out."

      - alert: CoincideNothingShared
        expr: coincide_verdict{verdict="shared"} == 0 and ignoring (verdict) coincide_idle == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The sensors have not been shown to share anything."

      - alert: CoincideMessagesRejected
        expr: rate(coincide_messages_rejected_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Messages of {{ $labels.sensor }} are rejected: {{ $labels.reason }}."

      - alert: CoincideSamplesDropped
        expr: >-
          rate(coincide_samples_dropped_total[5m])
          > ignoring (reason) group_left () 0.05 * rate(coincide_samples_received_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the samples of {{ $labels.sensor }} are dropped: {{ $labels.reason }}."

      - alert: CoincideOverloaded
        expr: rate(process_cpu_seconds_total[5m]) > 0.9 and coincide_model_version
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Serving takes a whole core, and has little room left."

      - alert: CoincideRowsUnjudged
        expr: increase(coincide_rows_unjudged_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Rows were sent that no alarm covers."

      - alert: CoincideLearnerFailing
        expr: sum without (reason) (increase(coincide_learner_restarts_total[30m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "The learner keeps having to be restarted."

      - alert: CoincideCheckpointsFailing
        expr: coincide_checkpoint_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Nothing that is learned now would survive a restart."

      - alert: CoincideCheckpointDamaged
        expr: coincide_checkpoints_damaged > 0
        labels: {severity: warning}
        annotations:
          summary: "The daemon started from an older checkpoint, because a newer one was damaged."

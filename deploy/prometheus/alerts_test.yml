# promtool test rules alerts_test.yml
# Each alert is quiet at one time and fires at a later one.
rule_files:
  - alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="coincide"}', values: 1 1 0x10}
    alert_rule_test:
      - {alertname: CoincideDown, eval_time: 3m}
      - alertname: CoincideDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: coincide, severity: critical}
            exp_annotations: {summary: "The daemon does not answer."}

  # The pump's pod is replaced by one with another address, and the fan's is gone.
  - interval: 1m
    input_series:
      - {series: 'up{job="coincide", app_kubernetes_io_instance="pump", instance="a"}', values: 1 1 stale}
      - {series: 'up{job="coincide", app_kubernetes_io_instance="pump", instance="b"}', values: _ _ _ 1x10}
      - {series: 'up{job="coincide", app_kubernetes_io_instance="fan", instance="c"}', values: 1 1 stale}
    alert_rule_test:
      - {alertname: CoincideDown, eval_time: 3m}
      - alertname: CoincideDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: coincide, app_kubernetes_io_instance: fan, severity: critical}
            exp_annotations: {summary: "The daemon does not answer."}

  # No pod has ever started.
  - interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x10}
    alert_rule_test:
      - alertname: CoincideDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: coincide, severity: critical}
            exp_annotations: {summary: "The daemon does not answer."}

  - interval: 1m
    input_series:
      - {series: 'coincide_alarm', values: 0 0 1 1}
      - {series: 'coincide_sensor_disagrees{sensor="flow"}', values: 0 0 0 1}
      - {series: 'coincide_sensor_disagrees{sensor="level"}', values: 0 0 0 0}
    alert_rule_test:
      - {alertname: CoincideSensorsDisagree, eval_time: 1m}
      - alertname: CoincideSensorsDisagree
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The sensors have stopped agreeing."}
      - alertname: CoincideSensorsDisagree
        eval_time: 3m
        exp_alerts:
          - exp_labels: {sensor: flow, severity: critical}
            exp_annotations: {summary: "Sensor flow disagrees with the others."}

  - interval: 1m
    input_series:
      - {series: 'coincide_sensor_up{sensor="ecg"}', values: 1 0x10}
      - {series: 'coincide_sensor_up{sensor="ppg"}', values: 1 0 0 1x10}
    alert_rule_test:
      - {alertname: CoincideSensorSilent, eval_time: 5m}
      - alertname: CoincideSensorSilent
        eval_time: 7m
        exp_alerts:
          - exp_labels: {sensor: ecg, severity: warning}
            exp_annotations: {summary: "Sensor ecg sends nothing usable."}

  - interval: 1m
    input_series:
      - {series: 'coincide_rows_total', values: 0+100x10 1000x60}
      - {series: 'coincide_tuples_total', values: 0+100x70}
    alert_rule_test:
      - {alertname: CoincideNoRows, eval_time: 45m}
      - alertname: CoincideNoRows
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Tuples are made, but no embeddings go out."}

  - interval: 1m
    input_series:
      - {series: 'coincide_verdict{verdict="shared"}', values: 0x100}
      - {series: 'coincide_idle', values: 1x19 0x80}
    alert_rule_test:
      - {alertname: CoincideNothingShared, eval_time: 70m}
      - alertname: CoincideNothingShared
        eval_time: 85m
        exp_alerts:
          - exp_labels: {verdict: shared, severity: warning}
            exp_annotations: {summary: "The sensors have not been shown to share anything."}

  - interval: 1m
    input_series:
      - {series: 'coincide_messages_rejected_total{sensor="ecg", reason="shape"}', values: 0+60x20}
      - {series: 'coincide_messages_rejected_total{sensor="ppg", reason="shape"}', values: 0 1x20}
    alert_rule_test:
      - {alertname: CoincideMessagesRejected, eval_time: 8m}
      - alertname: CoincideMessagesRejected
        eval_time: 15m
        exp_alerts:
          - exp_labels: {sensor: ecg, reason: shape, severity: warning}
            exp_annotations: {summary: "Messages of ecg are rejected: shape."}

  - interval: 1m
    input_series:
      - {series: 'coincide_samples_dropped_total{sensor="ecg", reason="late"}', values: 0+10x20}
      - {series: 'coincide_samples_dropped_total{sensor="ecg", reason="absurd"}', values: 0+1x20}
      - {series: 'coincide_samples_received_total{sensor="ecg"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: CoincideSamplesDropped, eval_time: 8m}
      - alertname: CoincideSamplesDropped
        eval_time: 15m
        exp_alerts:
          - exp_labels: {sensor: ecg, reason: late, severity: warning}
            exp_annotations: {summary: "Over 5% of the samples of ecg are dropped: late."}

  - interval: 1m
    input_series:
      - {series: 'process_cpu_seconds_total{instance="rig"}', values: 0+58x20}
      - {series: 'coincide_model_version{instance="rig"}', values: 1x20}
      - {series: 'process_cpu_seconds_total{instance="another program"}', values: 0+58x20}
    alert_rule_test:
      - {alertname: CoincideOverloaded, eval_time: 8m}
      - alertname: CoincideOverloaded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: rig, severity: warning}
            exp_annotations: {summary: "Serving takes a whole core, and has little room left."}

  - interval: 1m
    input_series:
      - {series: 'coincide_rows_unjudged_total{instance="rig"}', values: 0x10 500x30}
    alert_rule_test:
      - {alertname: CoincideRowsUnjudged, eval_time: 9m}
      - alertname: CoincideRowsUnjudged
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: rig, severity: warning}
            exp_annotations: {summary: "Rows were sent that no alarm covers."}
      - {alertname: CoincideRowsUnjudged, eval_time: 35m}

  - interval: 1m
    input_series:
      - {series: 'coincide_learner_restarts_total{reason="killed"}', values: 0x30 1x10 2x10}
      - {series: 'coincide_learner_restarts_total{reason="hung"}', values: 0x45 1x10}
    alert_rule_test:
      - {alertname: CoincideLearnerFailing, eval_time: 44m}
      - alertname: CoincideLearnerFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The learner keeps having to be restarted."}

  - interval: 1m
    input_series:
      - {series: 'coincide_checkpoint_failing', values: 0 1 0 1x10}
    alert_rule_test:
      - {alertname: CoincideCheckpointsFailing, eval_time: 7m}
      - alertname: CoincideCheckpointsFailing
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Nothing that is learned now would survive a restart."}

  - interval: 1m
    input_series:
      - {series: 'coincide_checkpoints_damaged', values: 0 0 1}
    alert_rule_test:
      - {alertname: CoincideCheckpointDamaged, eval_time: 1m}
      - alertname: CoincideCheckpointDamaged
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The daemon started from an older checkpoint, because a newer one was damaged."}

  - interval: 1m
    input_series:
      - {series: 'coincide_sensor_changed{sensor="flow"}', values: 0 0 1x20}
    alert_rule_test:
      - {alertname: CoincideSensorChanged, eval_time: 1m}
      - alertname: CoincideSensorChanged
        eval_time: 2m
        exp_alerts:
          - exp_labels: {sensor: flow, severity: warning}
            exp_annotations: {summary: "Sensor flow has changed for good."}

  - interval: 1m
    input_series:
      - {series: 'coincide_novel', values: 0 0 1x20}
    alert_rule_test:
      - {alertname: CoincideProcessNovel, eval_time: 1m}
      - alertname: CoincideProcessNovel
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The whole rig is unlike its usual self."}

  - interval: 1m
    input_series:
      - {series: 'coincide_diagnoses', values: 0 0 1x20}
    alert_rule_test:
      - {alertname: CoincideInputProblem, eval_time: 10m}
      - alertname: CoincideInputProblem
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Something is wrong with the input: see the status's diagnosis."}

  - interval: 1m
    input_series:
      - {series: 'coincide_journal_failing', values: 0 1x20}
    alert_rule_test:
      - {alertname: CoincideJournalFailing, eval_time: 10m}
      - alertname: CoincideJournalFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The journal cannot be written, or a notice cannot be sent: see the status."}

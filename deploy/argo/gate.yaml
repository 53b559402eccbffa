# Asks one sidecar. The first answer about a canary is always inconclusive, as its evidence counts from then on.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: mirror-gate
spec:
  args:
    - name: gate # such as http://shop-gate.NAMESPACE:9464
    - name: canary # in the Rollout: valueFrom: { podTemplateHashValue: Latest }
  metrics:
    - name: mirror
      interval: 1m
      count: 6
      inconclusiveLimit: 3 # below the count, so that it must pass at least three times
      failureLimit: 0
      successCondition: result == "pass"
      failureCondition: result == "fail"
      provider:
        web:
          url: "{{args.gate}}/gate?canary={{args.canary}}"
          timeoutSeconds: 10
          jsonPath: "{$.verdict}"

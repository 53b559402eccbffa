# For deploy/kubernetes, less its Service called shop, which Flagger makes itself. Flagger copies the Deployment and its
# ConfigMap to shop-primary, whose sidecars get the traffic: set their candidate.url to http://shop-canary for good, and
# let shop-gate select app: shop-primary. The canary's own sidecar passes the copies on, and does not mirror them again.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: shop
spec:
  provider: kubernetes # the canary gets only copies, until it is promoted
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: shop
  service:
    port: 80
    targetPort: 8080
  analysis:
    interval: 1m
    iterations: 5
    threshold: 5 # failed checks; the first is always one, as the evidence has only just begun
    webhooks:
      - name: mirror starts anew
        type: pre-rollout
        url: http://shop-gate.default:9464/gate/flagger/start
      - name: mirror passes
        type: rollout
        url: http://shop-gate.default:9464/gate/flagger
      - name: mirror still passes
        type: confirm-promotion
        url: http://shop-gate.default:9464/gate/flagger
      - name: mirror fails
        type: rollback
        url: http://shop-gate.default:9464/gate/flagger/rollback

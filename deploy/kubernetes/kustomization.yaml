# First make the fleet's one key and the admin token, as docs/deploying.md shows. Then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - sidecar.yaml
images:
  - name: traffic-mirror
    newName: registry.example/traffic-mirror
  - name: shop
    newName: registry.example/shop

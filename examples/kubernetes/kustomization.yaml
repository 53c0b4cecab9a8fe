apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - modalgate.yaml
  - postgres.yaml
configMapGenerator:
  - name: modalgate
    files: [modalgate.toml]
    options:
      # The proxy reloads the file by itself, so a change need not replace the pods.
      disableNameSuffixHash: true

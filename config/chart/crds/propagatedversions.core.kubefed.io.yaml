# Generated; do not edit. To regenerate: UPDATE_MANIFESTS=1 cargo test -p federation-crds --test manifests
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: propagatedversions.core.kubefed.io
spec:
  group: core.kubefed.io
  names:
    kind: PropagatedVersion
    listKind: PropagatedVersionList
    plural: propagatedversions
    singular: propagatedversion
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          KubeFed's record of the copies of one namespaced federated object. No longer
          written.
        properties:
          status:
            description: What KubeFed last wrote to each member.
            properties:
              clusterVersions:
                description: The version of each copy after the last write.
                items:
                  description: The version of one copy.
                  properties:
                    clusterName:
                      description: The member that holds the copy.
                      type: string
                    version:
                      description: "`gen:<generation>`, or `rv:<resourceVersion>` for a kind that has no generation."
                      type: string
                  required:
                  - clusterName
                  - version
                  type: object
                type: array
              overridesVersion:
                description: A hash of the overrides.
                type: string
              templateVersion:
                description: A hash of the template.
                type: string
            required:
            - overridesVersion
            - templateVersion
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}

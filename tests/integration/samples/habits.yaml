# YAML that a parser of version 1.2 reads otherwise than kubectl, and text that is hard to write back.
---
---   # an empty document above
apiVersion: example.com/v1
kind: Sample
metadata:
  name: scalars
  labels: &labels {app: shop, tier: "1"}
spec:
  booleans: [yes, No, on, OFF, y, N, True, false]
  numbers: [0644, -0755, 0o17, 0x1F, 0b101, 1_000, +12, 089, 1.0, 1.50, 1e3, .5, 9007199254740993, 0]
  nulls: [~, null, Null, NULL]
  empty:
  text: [1.2.3, 12:30:45, 2024-01-31, 2024-01-31T10:00:00Z, 100m, 1Gi, =, nil, a#b, Inf, NaN, -x]
  quoted: ["yes", "n", "Off", "0644", "089", "1e3", "1_000", "0x1F", "0X1F", "0o7", "1.", "~", "", "null", ".inf", "<<", "- a", "a: b", " a "]
  tagged: [!!str 12, !!int "12", !!binary aGk=]
  keys: {on: 1, n: 2, 8080: 3, 0644: 4, 1.5: 5, "y": 6, "007": 7}
  repeated: {mode: first, mode: last}
  alias: *labels
  merged:
    <<: [*labels, {app: other, extra: more}]
    tier: "2"
---
apiVersion: example.com/v1
kind: Sample
metadata: {name: blocks}
spec:
  script: |
    #!/bin/sh
    	echo "a tab" # and no comment
    ---
  kept: |+
    two line ends

  indented: |2-
      deeper
    back
  folded: >-
    one
    line

    and another
  long: "a line that is longer than a writer's margin,  with two spaces in a row, which goes on and on and on, and ends in one "
  blanks: ["\n", "\n\n a", "a \nb ", " \n"]
  letters: Åse drinks 茶 🍵
...
---
apiVersion: v1
kind: List
items:
- apiVersion: example.com/v1
  kind: Sample
  metadata: {name: escapes}
  spec: {text: "\e[2J\r\n\u0085\u2028\u202e\x7f\ufeff", "\t": "\0"}
- {apiVersion: example.com/v1, kind: Sample, metadata: {name: tab}, spec: {text: "\ta\n"}}
- {apiVersion: example.com/v1, kind: Sample, metadata: {name: later-tab}, spec: {text: "\n\ta"}}
- {apiVersion: example.com/v1, kind: Sample, metadata: {name: flow}, spec: {a: [1, 2,],}}

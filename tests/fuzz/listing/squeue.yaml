%YAML 1.1
---
!!str meta: {}
!!str jobs:
- !!str job_id: !!int 7
  job_state: [!!str RUNNING]
  nodes: h[0,2-4]
...

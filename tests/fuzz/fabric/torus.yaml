- topology: loop
  ring:
    rings:
      - {ring: r, nodes: "n[1-3]"}
- topology: pods
  cluster_default: true
  torus3d:
    toruses:
      - name: pod
        dims: {x: 4, y: 2, z: 1}
        regions:
          - {anchor: {x: 0, y: 0, z: 0}, dims: {x: 1, y: 2, z: 1}, nodes: "a[1-2]"}
          - {anchor: {x: 2, y: 0, z: 0}, dims: {x: 1, y: 2, z: 1}, nodes: "b[1-2]"}

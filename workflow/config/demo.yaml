# Every stage in a few minutes, on data that the dependencies ship. Training this short ranks no method.
seeds: [0, 1]
select:
  datasets: [warps, leaves, digits]
  experiments: [accuracy, partial, noise, beta, ablation, placement, ari, gwdr]
  methods: [otgm, otgm-fused, otgm-trust, bbgm, common, asar, infonce, hungarian,
            otgm-place, mean-shape, nearest,
            srgwi, srgwb, kmeans, spectral, leiden,
            gwdr, gwdr-random, gwdr-pca, gwdr-kernel-pca, embed-then-cluster, cluster-then-embed]
training: {steps: 50, width: 128, dropout: 0.2, learning_rate: 0.004}
schedules: []
experiments:
  partial: {methods: [otgm, otgm-fused, common, hungarian]}
  noise: {rates: [0, 0.3], methods: [otgm, otgm-fused, otgm-trust, bbgm, common, hungarian]}
  beta: {values: [0, 0.3, 1], rates: [0.3]}
  ablation:
    variants:
      - {method: otgm}
      - {method: otgm, label: no transport term, options: {transport_weight: 0}}
      - {method: otgm, label: "decoded with the plan, our addition", options: {decode_with_plan: true}}
      - {method: otgm-fused}
      - {method: otgm-fused, label: no structure, options: {structure: false}}
  placement: {references: [1, 5], variants: []}
  ari: {seeds: [0, 1]}
  gwdr: {seeds: [0], prototypes: [10, 50]}

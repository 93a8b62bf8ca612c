# Every stage in a few minutes, on data that the dependencies ship.
seeds: [0, 1]
select:
  datasets: [warps, digits]
  experiments: [accuracy, noise, beta, ablation, ari, gwdr]
  methods: [otgm, otgm-trust, bbgm, common, asar, infonce, hungarian,
            srgwi, srgwb, kmeans, spectral, leiden,
            gwdr, gwdr-random, gwdr-pca, gwdr-kernel-pca, embed-then-cluster, cluster-then-embed]
training: {steps: 100, width: 128, dropout: 0.2}
sweep_training: {steps: 100, width: 128}
schedules: []
experiments:
  noise: {rates: [0, 0.3]}
  beta: {values: [0, 0.3, 1], rates: [0.3]}
  ari: {seeds: [0, 1]}
  gwdr: {seeds: [0], prototypes: [10, 50]}

# Every method and experiment, on a CPU. The other presets start from this one.
download: true
device: cpu
threads: 1
checkpoint_seconds: 120
seeds: [0, 1, 2]
validation_fold: null
noise_kind: displace

backbone: {name: dinov2-small, finetune: false}
training:
  steps: 500
  batch: 8
  width: 128
  dropout: 0.5
  learning_rate: 0.002
  backbone_rate: 0.00002
  halve_at: [0.6]
  average_last: 0
  new_outliers: true
sweep_training: {steps: 300, width: 64}

# The winners on validation data: docs/methods.md has the procedure, and results/benchmarks/tuning.csv every try.
schedules:
  - {methods: [lightglue], training: {learning_rate: 0.001}}
  - {methods: [lightglue], datasets: [willow], experiments: [partial], training: {learning_rate: 0.0005}}
  - {methods: [bbgm, ngmv2, asar], training: {learning_rate: 0.003}}
  - {methods: [otgm, otgm-trust, common, common-plus, infonce], training: {learning_rate: 0.01}}
  - {methods: [otgm-fused], training: {learning_rate: 0.003, average_last: 0.4}}
  # These two were searched apart (docs/methods.md), and move their outliers themselves.
  - {methods: [url], training: {learning_rate: 0.004, new_outliers: false}}
  - {methods: [otgm-atlas], training: {learning_rate: 0.002, new_outliers: false}}
  - {methods: [otgm-atlas], experiments: [noise, ablation], options: {repair: true}}

datasets: {}
methods: {}

# Each experiment's own `datasets` and `methods` keep the whole run short. They give way to those that you select.
experiments:
  accuracy:
    datasets: [willow, cub, lsp, animal-pose, spair71k, voc]
  partial:
    datasets: [willow, cub, lsp, spair71k, voc]
  partial-missing:
    datasets: [willow]
    methods: [otgm, otgm-fused, otgm-atlas, url, common, common-plus, lightglue, hungarian]
  transfer:
    datasets: [lsp, animal-pose]
  budget:
    datasets: [lsp]
    methods: [otgm, otgm-fused, otgm-atlas, url, bbgm, common, ngmv2, lightglue]
    factors: [0.2, 1, 4]
  noise:
    datasets: [willow, lsp, cub]
    methods: [otgm, otgm-fused, otgm-trust, otgm-atlas, url, bbgm, common, asar, infonce]
    rates: [0, 0.3, 0.5]
    diagnose_at: 0.3
  noise-swap:
    datasets: [willow, lsp]
    methods: [otgm, otgm-fused, otgm-trust, otgm-atlas, url, common, infonce]
    rates: [0, 0.3]
  beta:
    datasets: [willow, lsp]
    methods: [otgm]
    values: [0, 0.3, 0.6, 0.8, 1]
    rates: [0, 0.3]
  ablation:
    datasets: [willow, lsp]
    rates: [0.3]
    variants:
      - {method: otgm}
      - {method: otgm, label: no denoiser, options: {denoiser: false}}
      - {method: otgm, label: no transport term, options: {transport_weight: 0}}
      - {method: otgm, label: distance without contrast, options: {contrast: false, transport_weight: 0.1}}
      - {method: otgm, label: COMMON's head, options: {residual_head: false}}
      - {method: otgm, label: λ = 0, options: {node_weight: 0}}
      - {method: otgm, label: λ = 1, options: {node_weight: 1}}
      - {method: otgm, label: K = 1, options: {scalings: 1}}
      - {method: otgm, label: p and q from the denoiser, options: {weigh_nodes: true}}
      - {method: otgm, label: separate plans, options: {shared_plan: false}}
      - {method: otgm, label: "decoded with the plan, our addition", options: {decode_with_plan: true}}
      - {method: otgm-fused}
      - {method: otgm-fused, label: no margin, options: {margin: 0}}
      - {method: otgm-fused, label: no structure, options: {structure: false}}
      - {method: otgm-fused, label: no plan, options: {plan: false}}
      - {method: otgm-fused, label: neither plan nor structure, options: {plan: false, structure: false}}
      - {method: otgm-trust}
      - {method: otgm-trust, label: weights in place of repair, options: {repair: false, doubted_weight: 0.1}}
      - {method: otgm-trust, label: no plan, options: {trust_plan: false}}
      - {method: otgm-atlas}
      - {method: otgm-atlas, label: no plan, options: {plan: false}}
      - {method: otgm-atlas, label: no structure, options: {structure: false}}
      - {method: otgm-atlas, label: neither plan nor structure, options: {plan: false, structure: false}}
      - {method: otgm-atlas, label: no repair, options: {repair: false}}
      - {method: url}
      - {method: common}
      - {method: common, label: with repair, options: {repair: true}}
      - {method: common, label: with denoiser, options: {denoiser: true}}
      - {method: bbgm}
      - {method: bbgm, label: with denoiser, options: {denoiser: true}}
  partial-ablation:
    datasets: [willow, lsp]
    variants:
      - {method: otgm}
      - {method: otgm, label: no transport term, options: {transport_weight: 0}}
      - {method: otgm-fused}
      - {method: otgm-fused, label: no margin, options: {margin: 0}}
      - {method: otgm-fused, label: no structure, options: {structure: false}}
      - {method: otgm-fused, label: no plan, options: {plan: false}}
      - {method: otgm-fused, label: neither plan nor structure, options: {plan: false, structure: false}}
      - {method: otgm-atlas}
      - {method: otgm-atlas, label: no plan, options: {plan: false}}
      - {method: otgm-atlas, label: no structure, options: {structure: false}}
      - {method: otgm-atlas, label: neither plan nor structure, options: {plan: false, structure: false}}
      - {method: url}
  placement:
    datasets: [fly-wings, openfield, mirror-mouse]
    references: [1, 5, 20]
    variants:
      - {method: otgm-place, label: no structure, options: {structure: false}}
  ari: {seeds: [0, 1, 2, 3, 4]}
  gwdr: {seeds: [0, 1, 2], prototypes: [10, 50, 100, 200]}

# Six candidates a method. The first four are learning rates and one change to an option of its own; the last two
# were picked after seeing those.
select: {datasets: [willow], experiments: [noise]}
experiments:
  noise: {rates: [0, 0.5]}
schedules: []
methods:
  otgm rate 0.001: {source: otgm, learning_rate: 0.001, options: {beta: 0.3}}
  otgm rate 0.002: {source: otgm, learning_rate: 0.002, options: {beta: 0.3}}
  otgm rate 0.004: {source: otgm, learning_rate: 0.004, options: {beta: 0.3}}
  otgm beta 0.6: {source: otgm, learning_rate: 0.002, options: {beta: 0.6}}
  common rate 0.001: {source: common, learning_rate: 0.001, options: {alpha: 0.4}}
  common rate 0.002: {source: common, learning_rate: 0.002, options: {alpha: 0.4}}
  common rate 0.004: {source: common, learning_rate: 0.004, options: {alpha: 0.4}}
  common alpha 0.6: {source: common, learning_rate: 0.002, options: {alpha: 0.6}}
  bbgm rate 0.001: {source: bbgm, learning_rate: 0.001, options: {margin: 1.0}}
  bbgm rate 0.002: {source: bbgm, learning_rate: 0.002, options: {margin: 1.0}}
  bbgm rate 0.004: {source: bbgm, learning_rate: 0.004, options: {margin: 1.0}}
  bbgm margin 0.3: {source: bbgm, learning_rate: 0.002, options: {margin: 0.3}}
  otgm-trust rate 0.001: {source: otgm-trust, learning_rate: 0.001, options: {repair: true}}
  otgm-trust rate 0.002: {source: otgm-trust, learning_rate: 0.002, options: {repair: true}}
  otgm-trust rate 0.004: {source: otgm-trust, learning_rate: 0.004, options: {repair: true}}
  otgm-trust repair false: {source: otgm-trust, learning_rate: 0.002, options: {repair: false, doubted_weight: 0.1}}
  infonce rate 0.0005: {source: infonce, learning_rate: 0.0005}
  infonce rate 0.001: {source: infonce, learning_rate: 0.001}
  infonce rate 0.002: {source: infonce, learning_rate: 0.002}
  infonce rate 0.004: {source: infonce, learning_rate: 0.004}
  asar rate 0.001: {source: asar, learning_rate: 0.001, options: {point_bound: 8}}
  asar rate 0.002: {source: asar, learning_rate: 0.002, options: {point_bound: 8}}
  asar rate 0.004: {source: asar, learning_rate: 0.004, options: {point_bound: 8}}
  asar point_bound 4: {source: asar, learning_rate: 0.002, options: {point_bound: 4}}
  otgm rate 0.001 beta 0.6: {source: otgm, learning_rate: 0.001, options: {beta: 0.6, warmup: 0.15}}
  otgm beta 0.85: {source: otgm, learning_rate: 0.002, options: {beta: 0.85}}
  common rate 0.004 alpha 0.6: {source: common, learning_rate: 0.004, options: {alpha: 0.6}}
  common momentum 0.98: {source: common, learning_rate: 0.002, options: {momentum: 0.98}}
  bbgm rate 0.0005: {source: bbgm, learning_rate: 0.0005}
  bbgm interpolation 20: {source: bbgm, learning_rate: 0.001, options: {interpolation: 20}}
  otgm-trust beta 0.6: {source: otgm-trust, learning_rate: 0.002, options: {beta: 0.6}}
  otgm-trust doubt_below 0.3: {source: otgm-trust, learning_rate: 0.002, options: {doubt_below: 0.3, doubted_weight: 0.5}}
  infonce rate 0.0007: {source: infonce, learning_rate: 0.0007}
  infonce rate 0.0014: {source: infonce, learning_rate: 0.0014}
  asar rate 0.004 point_bound 4: {source: asar, learning_rate: 0.004, options: {point_bound: 4}}
  asar point_bound 2: {source: asar, learning_rate: 0.002, options: {point_bound: 2}}
  # No candidates: these ask whether the transport term gains anything.
  otgm transport_weight 0: {source: otgm, learning_rate: 0.002, options: {beta: 0.3, transport_weight: 0}}
  otgm transport_weight 1: {source: otgm, learning_rate: 0.002, options: {beta: 0.3, transport_weight: 1}}

# Four candidates a method: three learning rates, and one change to an option of its own.
select: {datasets: [willow], experiments: [noise]}
experiments:
  noise: {rates: [0, 0.5]}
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
  # No candidates: these ask whether the transport term gains anything.
  otgm transport_weight 0: {source: otgm, learning_rate: 0.002, options: {beta: 0.3, transport_weight: 0}}
  otgm transport_weight 1: {source: otgm, learning_rate: 0.002, options: {beta: 0.3, transport_weight: 1}}

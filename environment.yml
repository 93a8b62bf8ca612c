# From the checkout: micromamba create -f environment.yml. Unpinned, the solver does not finish.
name: otgm
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu=2.13
  - transformers>=5.17
  - pip
  - pip:
      - graspologic-native==1.3.1
      - --editable .[test]

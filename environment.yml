# micromamba create -f environment.yml; micromamba activate kdml; make VENV=$CONDA_PREFIX test
# conda supplies Python and make. The libraries come from pip, at the pins of the stored outputs,
# and make adds the tools of the dependency groups in pyproject.toml.
name: kdml
channels:
  - conda-forge
dependencies:
  - python=3.11
  - make
  - pip
  - pip:
      - --constraint constraints.txt
      - jupyterlab
      - nbval
      - numpy
      - scipy
      - matplotlib
      - cvxpy
      - papermill
      - --editable .[sdp,parquet]

# From the repository's root:
#   micromamba create -f environment.yml && micromamba run -n bcomplex32 jupyter lab notebooks
# For a GPU, add CUDA:
#   micromamba run -n bcomplex32 pip install "tensorflow[and-cuda]==2.22.*"
name: bcomplex32
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - jupyterlab>=4
  - pip
  # conda-forge's TensorFlow is older than 2.20.
  - pip:
      - tensorflow==2.22.*
      - nbval>=0.11
      - -e .[onnx,litert]

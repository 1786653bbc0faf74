# Sourced before Ray starts, and not by the account's shells. Ray's workers and jobs inherit the result.
# Removes from LD_LIBRARY_PATH each directory with a CUDA library that would shadow the one in torch's wheels.
remove_cuda_libraries() {
  local directories directory kept=
  IFS=: read -ra directories <<<"${LD_LIBRARY_PATH:-}"
  for directory in "${directories[@]}"; do
    if ! find "$directory/" -maxdepth 1 -regextype posix-extended -regex '.*/lib(cudnn|cublas|cudart|nccl)\.so.*' \
      2>/dev/null | grep -q .; then
      kept=${kept:+$kept:}$directory
    fi
  done
  export LD_LIBRARY_PATH=$kept
}
remove_cuda_libraries

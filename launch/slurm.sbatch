#!/usr/bin/env bash
# sbatch launch/slurm.sbatch --config configs/ogb_mag.yaml [key.path=value ...]
# Submit it from the checkout, with the environment activated. Flags to sbatch override these.
#SBATCH --job-name=gahne
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --time=12:00:00
# SIGTERM two minutes before the limit saves a checkpoint, and a pre-empted job resumes from its own.
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# torchrun would otherwise kill its workers 30 s after SIGTERM, even in the middle of a save.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=${TORCH_ELASTIC_SHUTDOWN_TIMEOUT:-110}
first_host=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" torchrun \
    --nnodes "$SLURM_JOB_NUM_NODES" \
    --nproc-per-node "${SLURM_GPUS_ON_NODE:-1}" \
    --rdzv-backend c10d \
    --rdzv-endpoint "$first_host:$((20000 + SLURM_JOB_ID % 10000))" \
    --rdzv-id "$SLURM_JOB_ID" \
    --max-restarts 3 \
    launch/train.py "$@"

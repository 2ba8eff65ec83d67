#!/usr/bin/env bash
# Runs a job on a Ray cluster of Slurm's nodes. It has been run against stand-ins for Slurm's commands, and never on Slurm.
#
#   export METAREASON_HOME=/shared/metareason HF_HOME=/shared/huggingface
#   sbatch deploy/slurm.sh --config qwen3vl-4b output_dir=my-run
#
# Activate the environment first. Fifteen minutes before the time limit the job saves and stops; submit it again to resume.
#SBATCH --job-name=metareason
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@900
set -euo pipefail
: "${METAREASON_HOME:?set it to a folder that every node sees}"

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
RAY_AUTH_TOKEN=$(python -c "import secrets; print(secrets.token_hex(16))")
head="${nodes[0]}:${RAY_PORT:-6379}"
export RAY_AUTH_TOKEN

until_ray_has() {
  until RAY_ADDRESS=$head python -c "import ray, sys; ray.init(); sys.exit(len(ray.nodes()) < $1)" 2>/dev/null; do
    [ "$SECONDS" -lt 600 ] || { echo "Ray did not start on $1 node(s)" >&2; exit 1; }
    sleep 3
  done
}

srun --nodes=1 --ntasks=1 --nodelist="${nodes[0]}" ray start --head --port="${head##*:}" --block --disable-usage-stats &
until_ray_has 1
for node in "${nodes[@]:1}"; do
  srun --nodes=1 --ntasks=1 --nodelist="$node" ray start --address="$head" --block &
done
until_ray_has "${#nodes[@]}"

RAY_ADDRESS=$head python -m metareason_rl.train "$@" &
job=$!
trap 'kill -TERM "$job"; wait "$job"; exit' TERM
wait "$job"

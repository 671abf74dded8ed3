#!/bin/bash
# A job that honours esmon's stops, and loses nothing when it is preempted:
#
#     sbatch --job-name lr0.05 examples/slurm/train.sbatch --lr 0.05
#     esmon runs --auto-stop        # on the login node
#
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=%x-%j.out
#SBATCH --time=1:00:00

# A requeued job keeps its id, so it comes back to the same folder, and --resume carries on from there.
# Put your own script here: any that uses esmon.Job, an EsmonCallback or esmon.train.fit.
exec srun esmon train "runs/$SLURM_JOB_NAME-$SLURM_JOB_ID" --resume "$@"

"""An array job on a real Slurm of one node, in namespaces that have loopback and nothing else."""

import csv
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
SlurmdUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=localhost CPUs=1 State=UNKNOWN
PartitionName=all Nodes=localhost Default=YES State=UP
"""
# Slurm has no setting for the address that it listens on, so it gets a network of its own.
CLUSTER = """
set -e
ip link set lo up
# With 127.0.0.1 alone, getaddrinfo takes it that there is no IPv4.
ip address add 127.0.0.2/8 dev lo
hostname localhost
munged --foreground --force --socket "$1/munge.socket" --key-file "$1/munge.key" \
  --pid-file "$1/munge.pid" --seed-file "$1/munge.seed" &
until [ -S "$1/munge.socket" ]; do sleep 0.05; done
slurmctld -D &
slurmd -D &
until [ "$(sinfo --noheader --format %t)" = idle ]; do sleep 0.1; done
sbatch --parsable job.sh
while [ -n "$(squeue --noheader)" ]; do sleep 0.2; done
"""


def run_on_cluster(work):
    isolate = ["unshare", "--net", "--uts", "--pid", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        isolate.insert(1, "--map-root-user")
    missing = [
        name for name in ("munged", "slurmd", "sbatch", "ip") if not shutil.which(name, path=PATH)
    ]
    if missing or subprocess.run([*isolate, "true"], check=False).returncode != 0:
        reason = f"Slurm's test needs {', '.join(missing) or 'namespaces'}"
        (pytest.fail if missing and os.environ.get("CI") else pytest.skip)(reason)
    # Under /tmp itself, as a socket's path must be short.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        result = subprocess.run(
            [*isolate, "sh", "-c", CLUSTER, "cluster", folder],
            cwd=work,
            env=os.environ | {"PATH": PATH, "SLURM_CONF": str(folder / "slurm.conf")},
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
    assert result.returncode == 0, result.stderr


def sizes_in(path):
    with path.open(newline="") as file:
        return [int(row["m"]) for row in csv.DictReader(file)]


def test_the_tasks_of_an_array_share_a_sweep(gemmcast, build, tmp_path):
    sweep = ["measure", "8:56:8x16x16", "--device", "host", "--threads", "1"]
    name = "it's $(touch hacked) `x`"
    script = gemmcast([*sweep, "--sbatch", "3", "-o", f"{name}.csv"]).stdout
    # The same again by hand, with the shard from the task's variables, and all in one file.
    by_hand = f"'{build}/gemmcast' {' '.join(sweep)} -o together.csv\n"
    (tmp_path / "job.sh").write_text(script.replace("\nexec ", f"\n{by_hand}exec "))
    run_on_cluster(tmp_path)

    logs = "".join(path.read_text() for path in tmp_path.glob("slurm-*.out"))
    shards = [tmp_path / f"{name}.{index}.csv" for index in range(3)]
    assert all(path.exists() for path in shards), logs
    assert sorted(size for path in shards for size in sizes_in(path)) == list(range(8, 57, 8))
    assert sorted(sizes_in(tmp_path / "together.csv")) == list(range(8, 57, 8))
    assert logs.count("measured 2 points") == 4
    assert not (tmp_path / "hacked").exists()

    for path in shards:
        # Slurm's own daemons may have counted as another job.
        path.write_text(path.read_text().replace("x_clean", "x_was_clean"))
    trained = gemmcast(["train", *shards, "-o", "model", "--format", "csv"]).stdout
    assert trained.splitlines()[1].startswith("model,7,7,1,")


def test_a_script_for_gpus_is_written_without_one(gemmcast):
    script = gemmcast("measure --preset calibration --device cuda:1 --sbatch 8 -o r.csv").stdout
    assert "--device cuda:0 " in script and "cuda:1" not in script
    assert "#SBATCH --array=0-7\n" in script and "#SBATCH --gres=gpu:1\n" in script

//! Well-known formats that are not read, each with the command that gives one that is.

use crate::outcome::Diagnostic;
use crate::tools::{QUERY_GPU, SACCT_FORMAT};

const AMD: &str = "run AMD's device metrics exporter, and give its metrics or import --prometheus";
const PODS: &str = "give dcgm-exporter's metrics with --pods, or run gpuledger collect --kubelet";
const NODES: &str =
    "give a table with the columns node,gpus,model,start; for outages, run sacctmgr --parsable2 show event";

/// Each format's marks, its name and the remedy. All of the marks are near the top of such a file.
const FORMATS: &[(&[&str], &str, &str)] = &[
    (&["NVSMI LOG"], "nvidia-smi -q", QUERY_GPU),
    (&["<nvidia_smi_log>"], "nvidia-smi -q -x", QUERY_GPU),
    (&["# gpu", " pid ", " command"], "nvidia-smi pmon, which is of processes,", QUERY_GPU),
    (&["GPU 0: ", "(UUID: GPU-"], "nvidia-smi -L", "give a table with the columns gpu,node,model,start"),
    (&["[0] ", "°C, ", " MB |"], "gpustat", QUERY_GPU),
    (&["\"query_time\"", "\"utilization.gpu\""], "gpustat --json", QUERY_GPU),
    (&["ROCm System Management Interface"], "rocm-smi", AMD),
    (&["device,", "GPU use (%)"], "rocm-smi --csv", AMD),
    (&["GPU ", "GFX_UTIL"], "amd-smi", AMD),
    (&["JOBID", "NODELIST(REASON)"], "squeue, which shows only the jobs of one moment,", SACCT_FORMAT),
    (&["JobId=", "JobState="], "scontrol show job", SACCT_FORMAT),
    (&["\"jobs\"", "\"job_state\""], "squeue --json", SACCT_FORMAT),
    (&["Cluster", "Utilization", "Usage reported in"], "sreport, which has only sums,", SACCT_FORMAT),
    (&["PARTITION", "AVAIL", "NODELIST"], "sinfo", NODES),
    (&["NodeName=", "CfgTRES="], "scontrol show node", NODES),
    (&["apiVersion", "kind", "metadata"], "kubectl get", PODS),
    (&["NAME ", "READY ", "RESTARTS "], "kubectl get pods", PODS),
];

/// How much of a file the marks are looked for in.
const LINES_MAX: usize = 200;

/// The diagnostic to report, if `head` is the beginning of one of these formats.
pub(super) fn well_known(head: &str) -> Option<Diagnostic> {
    let top = head.lines().take(LINES_MAX).collect::<Vec<_>>().join("\n");
    let (_, name, remedy) = FORMATS.iter().find(|(marks, ..)| marks.iter().all(|mark| top.contains(mark)))?;
    Some(Diagnostic::new(0, format!("the output of {name} is not read"), *remedy))
}

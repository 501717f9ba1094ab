//! What the collector and the importers both need to know of NVIDIA's GPUs.

/// The Xids that mean a GPU cannot be used, unless the operator says otherwise.
pub const HARDWARE_XIDS: [u64; 15] = [46, 48, 54, 62, 64, 79, 95, 110, 119, 120, 136, 140, 143, 156, 158];

/// The Xids that an application causes, that follow from another Xid, or that leave the GPU usable.
pub const HARMLESS_XIDS: [u64; 17] = [11, 13, 25, 31, 32, 43, 45, 63, 68, 69, 80, 92, 94, 121, 154, 171, 172];

/// Several times the power that any GPU draws. An energy counter that rises faster has been misread.
pub const KILOWATTS_MAX: i64 = 20;

//! Generates the Rust types from `proto/` with protox, so that no `protoc` is needed.

use std::error::Error;
use std::path::PathBuf;

const PROTO_ROOT: &str = "../../proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed={PROTO_ROOT}");
    let mut compiler = protox::Compiler::new([PROTO_ROOT])?;
    compiler.include_imports(true).include_source_info(true);
    compiler.open_file("gpuledger/v1/ledger_service.proto")?;
    let descriptors = PathBuf::from(std::env::var("OUT_DIR")?).join("descriptors.bin");
    std::fs::write(descriptors, compiler.encode_file_descriptor_set())?;

    compiler.open_file("gpuledger/store/v1/store.proto")?;
    tonic_prost_build::configure()
        .btree_map(".")
        .bytes(".gpuledger.store.v1.LoggedBatch")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}

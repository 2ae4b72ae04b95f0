// Those of the guest's benchmarks that Linux has a counterpart for. xtask includes this file too.
rows! {
    // A pipe cannot carry an empty message.
    ipc_empty => peer::echo::<1>(),
    ipc_64 => peer::echo::<64>(),
    ipc_typed => peer::add(),
    exchange_local => peer::exchange(),
    spawn => spawn::spawn(),
    fs_stat => files::stat(),
    fs_open_close => files::open_close(),
    fs_create_4k => files::create_write_unlink(files::IN_DRAM),
    fs_read_4m => files::read(files::IN_DRAM),
    fs_write_4m => files::write(files::IN_DRAM),
}

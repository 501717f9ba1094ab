-- One row. Every commit changes it, which is what orders the frames and fences a leader.
CREATE TABLE gpuledger_head (
    is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
    -- The version of these tables, and that of the ledger's files.
    layout_version bigint NOT NULL,
    format_version bigint NOT NULL,
    ledger_id text NOT NULL,
    -- 'creating', 'moving' or 'ready'.
    state text NOT NULL,
    -- Empty while nobody leads.
    leader_id text NOT NULL DEFAULT '',
    -- Rises with every change of this row. A commit must name it.
    beat bigint NOT NULL DEFAULT 0,
    -- The last frame.
    number bigint NOT NULL DEFAULT 0,
    nonce bigint NOT NULL DEFAULT 0,
    -- The frames of the sample logs up to this one may have been deleted.
    trimmed_log bigint NOT NULL DEFAULT 0,
    -- False once no long write is under way.
    is_reserving boolean NOT NULL DEFAULT false,
    -- How often acknowledged writes were found to be lost, and the highest statement that was then known.
    loss_count bigint NOT NULL DEFAULT 0,
    lost_statement bigint NOT NULL DEFAULT 0,
    -- Whether the journal has the hold that follows from the last loss.
    is_loss_recorded boolean NOT NULL DEFAULT true
);

CREATE TABLE gpuledger_frames (
    -- The order of commits, with no gaps.
    number bigint NOT NULL,
    -- Random, so that a frame of another history with the same number is told apart.
    nonce bigint NOT NULL,
    -- 0 for the journal, or the number of a sample log.
    file bigint NOT NULL,
    -- Its offset in that file. A row with 0 begins a sample log.
    start bigint NOT NULL,
    -- The first position that it takes for a long write.
    reserves bigint,
    length bigint NOT NULL,
    crc bigint NOT NULL,
    -- Empty if the payload is in pieces.
    payload bytea NOT NULL,
    PRIMARY KEY (file, start)
) PARTITION BY LIST (file);
-- Samples are packed already, and compressing would only slow a commit.
ALTER TABLE gpuledger_frames ALTER payload SET STORAGE EXTERNAL;
-- The journal only grows, so it is kept apart from the table that needs vacuuming.
CREATE TABLE gpuledger_journal PARTITION OF gpuledger_frames FOR VALUES IN (0);
CREATE TABLE gpuledger_samples PARTITION OF gpuledger_frames DEFAULT;
CREATE INDEX ON gpuledger_frames (number);
CREATE INDEX ON gpuledger_frames (nonce) WHERE length > 8388608;

-- The payloads of long frames. They are written first, and count once their frame is.
CREATE TABLE gpuledger_pieces (
    nonce bigint NOT NULL,
    part bigint NOT NULL,
    -- The head's beat when they were written.
    beat bigint NOT NULL,
    bytes bytea NOT NULL,
    PRIMARY KEY (nonce, part)
);
ALTER TABLE gpuledger_pieces ALTER bytes SET STORAGE EXTERNAL;

-- A row for each run of a server.
CREATE TABLE gpuledger_servers (
    id text PRIMARY KEY,
    url text NOT NULL,
    certificate_sha256 bytea NOT NULL,
    portal_key text NOT NULL,
    -- The number of the last frame in its cache.
    applied bigint NOT NULL,
    seen_at timestamptz NOT NULL
);

-- The files of the latest snapshot. Their contents are in the store, under their hashes.
CREATE TABLE gpuledger_snapshot (
    is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
    journal_length bigint NOT NULL,
    names text[] NOT NULL,
    lengths bigint[] NOT NULL,
    hashes text[] NOT NULL
);

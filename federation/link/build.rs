//! Generates the link's messages from `link.proto`. The compiler is protox, so no `protoc` is needed.

/// The messages that may hold a manifest, an object or a token. They get no `Debug`, so that none can reach a log.
const SENSITIVE: [&str; 12] = [
    "Down",
    "Up",
    "Part",
    "Hello",
    "Enrolment",
    "DesiredCopy",
    "Present",
    "StoredType",
    "Question",
    "DryRun",
    "Inquiry",
    "Reply",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=link.proto");
    let path = |name| format!(".federation.link.v1.{name}");
    prost_build::Config::new()
        .skip_debug(SENSITIVE.map(path))
        // `Bytes` lets the messages for all members share one manifest.
        .bytes([path("Present.json"), path("Part.bytes")])
        .boxed(path("Question.query.dry_run"))
        .compile_fds(protox::compile(["link.proto"], ["."])?)?;
    Ok(())
}

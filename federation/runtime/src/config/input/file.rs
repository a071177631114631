//! Reads the text of one file.

use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    path::Path,
};

use anyhow::{Result, bail};
use encoding_rs_io::DecodeReaderBytes;

use super::{
    budget::{Budget, SIZE_LIMIT_MIB},
    document::Document,
    parse::documents_within,
};

/// Reads the documents in a file, or in standard input if `path` is `-`. `role` says in errors what the file is.
pub fn read(path: &Path, role: &str) -> Result<Vec<Document>> {
    read_within(path, role, &mut Budget::default())
}

pub(super) fn read_within(path: &Path, role: &str, budget: &mut Budget) -> Result<Vec<Document>> {
    let is_stdin = path == Path::new("-");
    let file = if is_stdin { "standard input".to_owned() } else { format!("{role} {}", path.display()) };
    let text =
        if is_stdin { decode(io::stdin(), budget) } else { File::open(path).and_then(|file| decode(file, budget)) };
    match text {
        Ok(text) => documents_within(&text, &file, budget),
        Err(error) if error.kind() == ErrorKind::InvalidData => bail!("{file} is not UTF-8 text: save it as UTF-8"),
        Err(error) => bail!("cannot read {file}: {error}"),
    }
}

fn decode(source: impl Read, budget: &mut Budget) -> io::Result<String> {
    let room = (SIZE_LIMIT_MIB << 20) - budget.file_bytes;
    let (mut limited, mut text) = (source.take(room as u64 + 1), String::new());
    let outcome = DecodeReaderBytes::new(&mut limited).read_to_string(&mut text);
    if limited.limit() == 0 {
        let subject = if budget.file_bytes == 0 { "it is" } else { "with the files before it, the input is" };
        return Err(io::Error::other(format!("{subject} larger than {SIZE_LIMIT_MIB} MiB: split it")));
    }
    budget.file_bytes += room + 1 - limited.limit() as usize;
    outcome.map(|_| text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_limit_counts_over_all_files() {
        let mut budget = Budget { file_bytes: (SIZE_LIMIT_MIB << 20) - 8, ..Budget::default() };
        assert_eq!([(); 3].map(|()| decode(&b"a: 1"[..], &mut budget).is_ok()), [true, true, false]);
    }
}

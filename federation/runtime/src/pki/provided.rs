//! A certificate that somebody else keeps in a folder.

use std::{io::ErrorKind, path::Path};

use super::certificate::{Certificate, Error, Identity};

#[derive(Clone, Debug, PartialEq)]
pub struct Provided {
    pub identity: Identity,
    /// The authorities that a client must trust to accept the identity.
    pub authorities: Vec<Certificate>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {name}: {cause}")]
    Unreadable { name: &'static str, cause: String },
    #[error("{name}: {error}")]
    Invalid { name: &'static str, error: Error },
}

/// The bytes of `tls.crt`, `tls.key` and `ca.crt`, to tell cheaply whether they have changed. A missing file is empty.
#[derive(Default, PartialEq)]
pub struct Files([Vec<u8>; 3]);

impl Files {
    pub async fn read(folder: &Path) -> Result<Self, FileError> {
        let read = async |name| match tokio::fs::read(folder.join(name)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            read => read.map_err(|error| FileError::Unreadable { name, cause: error.to_string() }),
        };
        Ok(Self([read("tls.crt").await?, read("tls.key").await?, read("ca.crt").await?]))
    }

    /// Returns `None` if nothing is provided, as in the mount of an optional Secret that does not exist.
    pub fn parse(&self) -> Result<Option<Provided>, FileError> {
        let [chain, key, authorities] = self.0.each_ref().map(|file| file.trim_ascii());
        if chain.is_empty() && key.is_empty() {
            return Ok(None);
        }
        let identity = Identity::from_pem(chain, key).map_err(|error| match error {
            Error::Certificate => FileError::Invalid { name: "tls.crt", error },
            _ => FileError::Invalid { name: "tls.key", error },
        })?;
        let mut authorities = match authorities {
            [] => Vec::new(),
            pem => Certificate::all_in(pem).map_err(|error| FileError::Invalid { name: "ca.crt", error })?,
        };
        // An API server takes any certificate of the chain for a root.
        if !identity.is_trusted_by(&authorities) {
            authorities.extend(identity.chain().last().cloned());
        }
        Ok(Some(Provided { identity, authorities }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_give_an_identity_and_what_vouches_for_it() {
        let [signer, stranger] = [(); 2].map(|()| Identity::new_signer("ca", 1_800_000_000, 100).unwrap());
        let server = signer.issue_for_server(&["hook".into()], 1_800_000_000, 100).unwrap();
        let (leaf, key, ca, other) = (server.chain_pem(), server.key_pem(), signer.chain_pem(), stranger.chain_pem());
        for (files, expected) in [
            (["", "", &ca], Ok(None)),
            ([&leaf, key, &ca], Ok(Some(ca.clone()))),
            ([&leaf, key, ""], Ok(Some(leaf.clone()))),
            ([&format!("{leaf}{ca}"), key, "\n"], Ok(Some(ca.clone()))),
            ([&leaf, key, &other], Ok(Some(format!("{other}{leaf}")))),
            ([&leaf, signer.key_pem(), &ca], Err("tls.key: the key does not belong to the certificate")),
            (["", key, &ca], Err("tls.crt: it is not a PEM certificate")),
            ([&leaf, key, "nonsense"], Err("ca.crt: it is not a PEM certificate")),
        ] {
            let parsed = Files(files.map(Into::into)).parse();
            let authorities = parsed.map(|found| found.map(|found| Certificate::to_pem(&found.authorities)));
            assert_eq!(authorities.map_err(|error| error.to_string()), expected.map_err(String::from));
        }
    }
}

//! A map or a list that may stay text until somebody looks into it.

use std::{
    ops::{Deref, DerefMut},
    sync::{Arc, OnceLock},
};

use super::canonical::Canonical;

/// What a [`Lazy`] can be decoded into.
pub trait Container: Default {
    /// Decodes one level. Large children stay text.
    fn decode(text: &Canonical) -> Self;
}

/// A container that is decoded at its first use. Until it is changed, a clone shares it and a comparison reads its
/// text.
#[derive(Clone)]
pub struct Lazy<T>(State<T>);

#[derive(Clone)]
enum State<T> {
    Decoded(T),
    Text(Arc<Shared<T>>),
}

struct Shared<T> {
    text: Canonical,
    decoded: OnceLock<T>,
}

impl<T: Container> Lazy<T> {
    pub(super) fn of_text(text: Canonical) -> Self {
        Self(State::Text(Arc::new(Shared { text, decoded: OnceLock::new() })))
    }

    /// The container's text, unless it was small or has been changed.
    pub(super) fn text(&self) -> Option<&Canonical> {
        match &self.0 {
            State::Decoded(_) => None,
            State::Text(shared) => Some(&shared.text),
        }
    }

    pub fn into_inner(mut self) -> T {
        std::mem::take(&mut *self)
    }
}

impl<T> From<T> for Lazy<T> {
    fn from(decoded: T) -> Self {
        Self(State::Decoded(decoded))
    }
}

impl<T: Container> Deref for Lazy<T> {
    type Target = T;

    fn deref(&self) -> &T {
        match &self.0 {
            State::Decoded(decoded) => decoded,
            State::Text(shared) => shared.decoded.get_or_init(|| T::decode(&shared.text)),
        }
    }
}

impl<T: Container> DerefMut for Lazy<T> {
    fn deref_mut(&mut self) -> &mut T {
        if let State::Text(shared) = &mut self.0 {
            let unshared = Arc::get_mut(shared).and_then(|shared| shared.decoded.take());
            self.0 = State::Decoded(unshared.unwrap_or_else(|| T::decode(&shared.text)));
        }
        match &mut self.0 {
            State::Decoded(decoded) => decoded,
            State::Text(_) => unreachable!("the text has just been decoded"),
        }
    }
}

impl<T: Container + PartialEq> PartialEq for Lazy<T> {
    fn eq(&self, other: &Self) -> bool {
        match self.text().zip(other.text()) {
            Some((own, other)) => own.as_str() == other.as_str(),
            None => **self == **other,
        }
    }
}

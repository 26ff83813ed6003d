//! What new TLS connections are set up with, and when that is read from the files again.

use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use ruddle_config::{ClientAuth, Settings};
use ruddle_tls::{Acceptor, Connector, Fingerprint, TlsError, Trust};

/// There are some whenever there is a TLS listener.
pub type CurrentCertificates = ArcSwapOption<Certificates>;

/// The listeners' acceptor, and what it was made from.
pub struct Certificates {
    pub acceptor: Acceptor,
    settings: Settings,
    fingerprint: Fingerprint,
}

impl Certificates {
    pub fn load(settings: &Settings) -> Result<Self, TlsError> {
        let fingerprint = Fingerprint::of(settings);
        let acceptor = Acceptor::new(settings, settings.tls_auth_clients)?;
        if let Some(time) = acceptor.expired_at() {
            tracing::warn!("The certificate in tls-cert-file expired on {time}. Clients that check it will refuse it");
        }
        Ok(Self { acceptor, settings: settings.clone(), fingerprint })
    }

    fn reload_if_changed(&self) -> Result<Option<Self>, TlsError> {
        (Fingerprint::of(&self.settings) != self.fingerprint).then(|| Self::load(&self.settings)).transpose()
    }
}

/// Does what `tls-auto-reload-interval` asks for.
pub async fn watch(current: Weak<CurrentCertificates>) {
    let (mut waited_seconds, mut last_complaint) = (0, None);
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        waited_seconds += 1;
        let Some(current) = current.upgrade() else { return };
        let is_due = |old: &Arc<Certificates>| (1..=waited_seconds).contains(&old.settings.tls_auto_reload_interval);
        let Some(old) = current.load_full().filter(is_due) else { continue };
        waited_seconds = 0;
        let reloading = tokio::task::spawn_blocking(move || {
            let Some(new) = old.reload_if_changed()? else { return Ok(()) };
            // A `CONFIG SET` that has come in between wins.
            current.compare_and_swap(&old, Some(Arc::new(new)));
            tracing::info!("The TLS files have changed, and are loaded");
            Ok::<_, TlsError>(())
        });
        let complaint = reloading.await.ok().and_then(Result::err).map(|error| error.to_string());
        if let Some(reason) = complaint.as_ref().filter(|_| complaint != last_complaint) {
            tracing::warn!("Keeping the old certificates: {reason}");
        }
        last_complaint = complaint;
    }
}

/// Each link reads the files, so none has to be told of a change. Parsing them takes milliseconds, and a server that is
/// down is dialled again and again, so the last result is kept for as long as they stay the same.
struct LastMade<T>(Mutex<Option<(Fingerprint, T)>>);

impl<T: Clone> LastMade<T> {
    fn get(&self, settings: &Settings, make: impl FnOnce() -> Result<T, TlsError>) -> io::Result<T> {
        let fingerprint = Fingerprint::of(settings);
        if let Some((_, made)) = self.0.lock().as_ref().filter(|(last, _)| *last == fingerprint) {
            return Ok(made.clone());
        }
        let made = make().map_err(io::Error::other)?;
        *self.0.lock() = Some((fingerprint, made.clone()));
        Ok(made)
    }
}

/// The other end must have a certificate from the same authorities as clients.
pub fn link_connector(settings: &Settings) -> io::Result<Connector> {
    static LAST: LastMade<Connector> = LastMade(Mutex::new(None));
    LAST.get(settings, || Connector::new(settings, Trust::Configured))
}

/// The other end must show a certificate whatever `tls-auth-clients` says, since no password follows.
pub fn link_acceptor(settings: &Settings) -> io::Result<Acceptor> {
    static LAST: LastMade<Acceptor> = LastMade(Mutex::new(None));
    LAST.get(settings, || Acceptor::new(settings, ClientAuth::Yes))
}

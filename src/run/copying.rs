//! The checkout being copied, on a thread of its own.

use std::time::Duration;

use tokio::task::JoinHandle;

use super::inputs::Inputs;
use super::session::Session;
use crate::base::console;
use crate::base::event::Sink;
use crate::base::host::Owner;
use crate::base::verdict::{Result, Step};
use crate::boundary::jail::can_overlay;
use crate::boundary::stage::{self, Stage};

const SLOW_STEP: Duration = Duration::from_secs(2);

pub(super) struct Copying(JoinHandle<Result<Stage>>);

impl Copying {
    pub fn start(session: &Session, inputs: &Inputs, owner: Option<Owner>) -> Result<Self> {
        let into = session.scratch()?.path().join("stage");
        std::fs::create_dir(&into).or_boundary("make the stage's folder")?;
        let (checkout, env, journal) = (session.checkout.clone(), session.env.clone(), session.journal.clone());
        let (files, report_dir) = (inputs.policy.files.clone(), session.directory.path().to_owned());
        Ok(Self(tokio::task::spawn_blocking(move || {
            Stage::create(stage::StageOptions {
                checkout: &checkout,
                into: &into,
                files: &files,
                owner,
                report_dir: &report_dir,
                env: &env,
                stopped: &|| journal.is_stopped(),
                can_overlay: &can_overlay,
            })
        })))
    }

    /// Must be awaited even after a stop, which ends the copy early, so that the scratch can be removed.
    pub async fn finish(mut self) -> Result<Stage> {
        let copied = match tokio::time::timeout(SLOW_STEP, &mut self.0).await {
            Ok(copied) => copied,
            Err(_) => {
                console::note(" cordon | copying the checkout");
                self.0.await
            }
        };
        copied.or_boundary("copy the checkout")?
    }
}

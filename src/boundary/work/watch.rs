//! Where the jail's output is judged.

use std::sync::Arc;

use crate::base::event::{Event, Events, Place, Sighting};
use crate::base::secrets::{Found, Secrets};

#[derive(Clone)]
pub struct Watch {
    pub events: Events,
    pub secrets: Arc<Secrets>,
}

impl Watch {
    pub(super) fn report(&self, found: impl IntoIterator<Item = Found>) {
        for found in found {
            self.events.emit(Event::Sighting(Sighting { decoy: found.decoy, label: found.label, place: Place::Log }));
        }
    }
}

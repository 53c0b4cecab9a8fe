//! A component that is ready to be instantiated, and the calls into a fresh instance of it.

use wasmtime::component::{ComponentExportIndex, InstancePre};
use wasmtime::{Engine, Result, Store, format_err};

use super::bindings::PolicyPre;
use super::bindings::modalgate::policy::types::Decision;
use super::guest::Guest;
use super::interface::ROUTER;
use super::request::{Lists, Request};

pub struct Linked {
    policy: PolicyPre<Guest>,
    route: ComponentExportIndex,
}

type Arguments<'a> = (Request<'a>, &'a str);

impl Linked {
    pub fn new(instance: InstancePre<Guest>, version: &str) -> Result<Self> {
        let component = instance.component();
        let router = component.get_export_index(None, format!("{ROUTER}{version}"));
        let route = router.and_then(|router| component.get_export_index(Some(&router), "route"));
        let policy = PolicyPre::new(instance)?;
        Ok(Self { policy, route: route.ok_or_else(|| format_err!("it has no function `route`"))? })
    }

    pub fn engine(&self) -> &Engine {
        self.policy.engine()
    }

    pub async fn validate(
        &self,
        store: &mut Store<Guest>,
        settings: &str,
    ) -> Result<Result<(), String>> {
        let instance = self.policy.instantiate_async(&mut *store).await?;
        instance.modalgate_policy_router().call_validate(store, settings).await
    }

    /// On a fiber, so that the guest can wait and be paused.
    pub async fn route(&self, store: &mut Store<Guest>, settings: &str) -> Result<Decision> {
        let instance = self.policy.instance_pre().instantiate_async(&mut *store).await?;
        let input = store.data().input.clone();
        let lists = Lists::of(&input);
        let agents = lists.agents();
        let route = instance.get_typed_func::<Arguments, (Decision,)>(&mut *store, &self.route)?;
        let (decision,) = route.call_async(store, (lists.request(&agents), settings)).await?;
        Ok(decision)
    }

    /// On this thread's own stack, for a guest that imports nothing that waits.
    pub fn route_in_place(&self, store: &mut Store<Guest>, settings: &str) -> Result<Decision> {
        let instance = self.policy.instance_pre().instantiate(&mut *store)?;
        let input = store.data().input.clone();
        let lists = Lists::of(&input);
        let agents = lists.agents();
        let route = instance.get_typed_func::<Arguments, (Decision,)>(&mut *store, &self.route)?;
        Ok(route.call(store, (lists.request(&agents), settings))?.0)
    }
}

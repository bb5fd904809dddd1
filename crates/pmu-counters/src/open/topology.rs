//! Reading from sysfs the part of the topology that an aggregation needs.

use pmu_readings::{Aggregation, Place, Topology};
use pmu_sysfs::{Level, Machine};

use crate::Error;

/// The topology of `cpus`, as far as each of `aggregations` needs it.
pub(crate) fn read_topology(
    machine: &Machine,
    cpus: impl IntoIterator<Item = u32>,
    aggregations: &[Aggregation],
) -> Result<Topology, Error> {
    let nodes =
        if aggregations.contains(&Aggregation::Node) { machine.nodes()? } else { Vec::new() };
    let mut topology = Topology::default();
    for cpu in cpus {
        let id = |level| machine.topology_id(cpu, level).map(Option::unwrap_or_default);
        let (socket, die) = (|| id(Level::Package), || id(Level::Die));
        for &aggregation in aggregations {
            let place = match aggregation {
                Aggregation::Core => {
                    Some(Place::Core { socket: socket()?, die: die()?, core: id(Level::Core)? })
                }
                Aggregation::Cluster => Some(Place::Cluster {
                    socket: socket()?,
                    die: die()?,
                    cluster: id(Level::Cluster)?,
                }),
                Aggregation::Cache(level) => {
                    let (socket, die) = (socket()?, die()?);
                    machine.cache(cpu, level)?.map(|cache| Place::Cache {
                        socket,
                        die,
                        level: cache.level,
                        id: cache.cpus.first().unwrap_or(cpu),
                    })
                }
                Aggregation::Die => Some(Place::Die { socket: socket()?, die: die()? }),
                Aggregation::Socket => Some(Place::Socket(socket()?)),
                Aggregation::Node => {
                    let node = nodes.iter().find(|(_, cpus)| cpus.contains(cpu));
                    Some(Place::Node(node.map_or(0, |node| node.0)))
                }
                _ => None,
            };
            topology.add_cpu(cpu, place);
        }
    }
    Ok(topology)
}

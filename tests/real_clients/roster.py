"""Who takes part in each trial."""

from real_clients import controllers, deployers, people, scheduling, servers, sites

ADD_ONS = (
    scheduling.Scheduler,
    controllers.Deployments,
    controllers.Jobs,
    controllers.Sets,
    controllers.Endpoints,
    controllers.Volumes,
    servers.CoreDNS,
    servers.Prometheus,
    servers.Traefik,
    sites.Kopf,
)
NARROWED = (*ADD_ONS, deployers.Helm, deployers.Pipeline, deployers.Previews)
MIGRATED = (*ADD_ONS, people.Alice, people.Bob, people.Carol, people.Dave, deployers.Pipeline)

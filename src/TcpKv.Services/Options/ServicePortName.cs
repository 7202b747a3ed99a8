namespace TcpKv.Services.Options;

/// <summary>The services' ports, by the names of their options.</summary>
internal enum ServicePortName
{
    Port,
    CoTcpPort,
    IngestPort,
    HeartbeatPort,
}

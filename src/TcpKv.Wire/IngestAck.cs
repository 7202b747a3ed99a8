namespace TcpKv.Wire;

/// <summary>An acknowledgement of <c>Skipped + 1</c> ingest messages.</summary>
/// <param name="Id">The id of the newest message covered.</param>
/// <param name="Skipped">How many earlier messages it also covers.</param>
public readonly record struct IngestAck(ulong Id, uint Skipped);

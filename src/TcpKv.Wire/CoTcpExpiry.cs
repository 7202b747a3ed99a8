namespace TcpKv.Wire;

/// <summary>When the key of a WRITE_EXPIRING goes: at whichever limit it reaches first. A limit of 0 is none.</summary>
/// <param name="LifetimeMs">Milliseconds from the write.</param>
/// <param name="SlidingMs">Milliseconds from the write, or from the last READ or TOUCH.</param>
public readonly record struct CoTcpExpiry(ulong LifetimeMs, ulong SlidingMs);

namespace TcpKv.Storage.Store;

/// <summary>When a key is to go: at whichever limit it reaches first. A limit of 0 is none.</summary>
/// <param name="LifetimeMs">From the write.</param>
/// <param name="SlidingMs">From the write, or the last read or touch.</param>
internal readonly record struct Expiry(ulong LifetimeMs, ulong SlidingMs)
{
    public bool IsNone => LifetimeMs == 0 && SlidingMs == 0;
}

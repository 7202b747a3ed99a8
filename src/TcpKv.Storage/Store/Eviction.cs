namespace TcpKv.Storage.Store;

/// <summary>What a full store does with a write that needs room.</summary>
internal enum Eviction
{
    /// <summary>It refuses the write.</summary>
    None,

    /// <summary>It drops the keys that have gone unused the longest, approximately.</summary>
    Lru,
}

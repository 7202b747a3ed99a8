namespace TcpKv.Storage.Log;

/// <summary>How far a connection's stream has got: a count of messages since it opened, and the newest one's id.</summary>
internal readonly record struct StreamPosition(long Count, ulong LastId);

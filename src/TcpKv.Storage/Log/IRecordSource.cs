namespace TcpKv.Storage.Log;

/// <summary>Where an <see cref="IngestLogReader"/> gets its records.</summary>
internal interface IRecordSource : IDisposable
{
    /// <summary>Gives the next record, which is valid until the next call. False when there is none for now.</summary>
    /// <param name="position">How far the caller has got. It is moved to the record's start, unless the caller is resuming inside that record.</param>
    /// <param name="record">The record.</param>
    bool TryRead(ref LogPosition position, out LogRecord record);
}

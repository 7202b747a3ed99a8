namespace TcpKv.Storage.Log;

/// <summary>Where an <see cref="IngestLogReader"/> gets its records.</summary>
internal interface IRecordSource : IDisposable
{
    /// <summary>Gives the next record, which is valid until the next call. False when there is none for now.</summary>
    /// <param name="position">How far the caller has got. It is moved to the record, less any of its messages still to read.</param>
    /// <param name="record">The record.</param>
    bool TryRead(ref LogPosition position, out LogRecord record);
}

namespace TcpKv.Storage.Log;

/// <summary>Every valid record of one file, once through, whether or not its commit is whole.</summary>
internal sealed class StreamSource(Stream stream, string name, Action<LogGap> onGap) : IRecordSource
{
    private readonly LogReader _reader = new(stream);
    private bool _hasEnded;

    public bool TryRead(ref LogPosition position, out LogRecord record)
    {
        while (!_hasEnded)
        {
            switch (_reader.Read())
            {
                case LogPart.Record:
                    record = _reader.Record;
                    position = new LogPosition(_reader.Header!.Value.FileId, _reader.Offset, record.Fingerprint, 0);
                    return true;
                case LogPart.Damage:
                    onGap(LogGap.Damage(name, _reader.Offset, _reader.Length));
                    break;
                default:
                    _hasEnded = true;
                    if (_reader.Length > 0)
                        onGap(LogGap.TornTail(name, _reader.Offset, _reader.Length));

                    break;
            }
        }

        record = default;
        return false;
    }

    public void Dispose()
    {
        // The stream is the caller's.
    }
}

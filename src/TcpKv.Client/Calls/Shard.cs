namespace TcpKv.Client.Calls;

/// <summary>One server of a client. It hands each call to the current connection, and begins a new one when that has ended.</summary>
internal sealed class Shard(ServerAddress server, KeyValueClientOptions options, CodecFactory createCodec)
{
    private readonly Lock _gate = new();

    // Left alone, the kernel queues megabytes of a large value, and a small request waits behind them.
    private readonly Connector _connector = new(server, options, unsentBytes: Codec.BatchBytes);
    private volatile CallConnection? _connection;
    private bool _isClosed;

    public Task<byte[]?> Start(Call call, CancellationToken cancellationToken)
    {
        if (cancellationToken.IsCancellationRequested)
            return Task.FromCanceled<byte[]?>(cancellationToken);

        if (_connection?.TryStart(call, cancellationToken) != true)
            StartOnNewConnection(call, cancellationToken);

        return call.Task;
    }

    public void Close()
    {
        lock (_gate)
        {
            _isClosed = true;
            _connection?.End(Disposed);
        }
    }

    private static ObjectDisposedException Disposed() => new(nameof(KeyValueClient));

    private void StartOnNewConnection(Call call, CancellationToken cancellationToken)
    {
        lock (_gate)
        {
            if (_isClosed)
            {
                call.SetException(Disposed());
            }
            else if (_connection?.TryStart(call, cancellationToken) != true)
            {
                // The connection outlives this caller, and must not keep its async locals, such as its trace.
                using AsyncFlowControl noFlow = ExecutionContext.SuppressFlow();
                var connection = new CallConnection(server, options, _connector, createCodec);
                connection.TryStart(call, cancellationToken);
                _connection = connection;
                _ = Task.Run(connection.RunAsync, CancellationToken.None);
            }
        }
    }
}

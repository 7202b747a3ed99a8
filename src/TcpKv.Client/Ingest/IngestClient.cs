namespace TcpKv.Client;

/// <summary>
/// Streams messages to a server's ingest port, many to a write. It keeps each one until it is acknowledged, and sends it
/// again after a reconnection, so delivery is <b>at least once</b>: give each message an id by which a reader can drop
/// repeats. It connects on first use, and is safe to use from several threads.
/// </summary>
public sealed class IngestClient : IAsyncDisposable
{
    private readonly IngestClientOptions _options;
    private readonly IngestBacklog _backlog;
    private readonly CancellationTokenSource _stop = new();
    private readonly Task _sending;
    private int _isDisposed;

    /// <summary>Creates a client for the server whose <c>IngestPort</c> is at <paramref name="server"/>.</summary>
    public IngestClient(ServerAddress server, IngestClientOptions? options = null)
    {
        ArgumentNullException.ThrowIfNull(server);
        _options = options ?? new IngestClientOptions();
        _backlog = new IngestBacklog(server, _options);
        _sending = new IngestSender(server, _options, _backlog).RunAsync(_stop.Token);
    }

    /// <summary>How many messages the server has acknowledged. They are the oldest messages, apart from any that it refused.</summary>
    public long Acknowledged => _backlog.Counts.Acknowledged;

    /// <summary>How many messages were taken and are neither acknowledged nor refused yet.</summary>
    public long Unacknowledged => _backlog.Counts.Unacknowledged;

    /// <summary>Takes a copy of a message for sending, or returns false if the window is full.</summary>
    /// <exception cref="ArgumentException">The payload is over <see cref="IngestClientOptions.MaxPayloadBytes"/>.</exception>
    /// <exception cref="TcpKvServerException">
    /// The server refuses the size of an earlier message, which the error names. The client goes on with the others.
    /// </exception>
    /// <exception cref="TcpKvProtocolException">The server has sent a wrong acknowledgement, which ends the client.</exception>
    public bool TrySend(ulong id, ReadOnlySpan<byte> payload)
    {
        if (payload.Length > _options.MaxPayloadBytes)
            throw new ArgumentException($"The payload has {payload.Length} bytes, and MaxPayloadBytes is {_options.MaxPayloadBytes}.", nameof(payload));

        return _backlog.TryAdd(id, payload);
    }

    /// <summary>
    /// Takes a copy of a message for sending, waiting only for room in the window. If it throws, the message was not taken.
    /// </summary>
    /// <exception cref="TcpKvTimeoutException">Nothing was acknowledged for <see cref="IngestClientOptions.AckTimeout"/>.</exception>
    /// <inheritdoc cref="TrySend" path="/exception"/>
    public ValueTask SendAsync(ulong id, ReadOnlyMemory<byte> payload, CancellationToken cancellationToken = default) =>
        cancellationToken.IsCancellationRequested ? ValueTask.FromCanceled(cancellationToken)
        : TrySend(id, payload.Span) ? ValueTask.CompletedTask
        : SendWhenThereIsRoomAsync(id, payload, cancellationToken);

    /// <summary>Completes when every message taken before this call has been acknowledged.</summary>
    /// <exception cref="TcpKvTimeoutException">
    /// Nothing was acknowledged for <see cref="IngestClientOptions.AckTimeout"/>. The client keeps the messages and goes on trying.
    /// </exception>
    /// <exception cref="TcpKvServerException">
    /// The server refuses the size of an earlier message, which the error names. The client goes on with the others.
    /// </exception>
    /// <exception cref="TcpKvProtocolException">The server has sent a wrong acknowledgement, which ends the client.</exception>
    public Task FlushAsync(CancellationToken cancellationToken = default) => _backlog.FlushAsync(cancellationToken);

    /// <summary>Waits up to <see cref="IngestClientOptions.CloseTimeout"/> for the last acknowledgements, and closes.</summary>
    /// <exception cref="TcpKvException">
    /// Messages are left unacknowledged, and the error says how many; or one was refused, and no call has said so yet.
    /// The client is closed all the same.
    /// </exception>
    public async ValueTask DisposeAsync()
    {
        if (Interlocked.Exchange(ref _isDisposed, 1) == 1)
            return;

        _stop.CancelAfter(_options.CloseTimeout);
        await _backlog.DrainAsync(_stop.Token).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        _backlog.End(new ObjectDisposedException(nameof(IngestClient)));
        await _stop.CancelAsync().ConfigureAwait(false);
        await _sending.ConfigureAwait(false);
        _stop.Dispose();
        if (_backlog.ReportUndelivered() is { } undelivered)
            throw undelivered;
    }

    private async ValueTask SendWhenThereIsRoomAsync(ulong id, ReadOnlyMemory<byte> payload, CancellationToken cancellationToken)
    {
        do
        {
            await _backlog.WaitAsync(window => window.Bytes < _options.MaxWindowBytes, cancellationToken).ConfigureAwait(false);
        }
        while (!_backlog.TryAdd(id, payload.Span));
    }
}

using System.Net;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Http.Features;

namespace TcpKv.Services.Admin;

/// <summary>
/// Bounds the admin port's connections by closing the one that has been idle longest when a new one comes. Kestrel's own limit refuses the new
/// one, so idle clients could lock a health probe out.
/// </summary>
internal sealed class AdminConnectionLimit(IConnectionListenerFactory sockets) : IConnectionListenerFactory
{
    /// <summary>These sockets come out of the reserve that <c>MaxConnections</c> leaves below the open-file limit.</summary>
    public const int MaxConnections = 64;

    // However many connections wait to be accepted, a client has this long to send its request, and then to take the answer.
    private const int IdleGraceMs = 100;
    private const int RequestGraceMs = 1000;

    private readonly Lock _gate = new();
    private readonly List<OpenConnection> _open = [];

    /// <summary>Middleware that makes a connection the last to be closed while its request is being answered.</summary>
    public static async Task HoldDuringRequestAsync(HttpContext context, RequestDelegate next)
    {
        OpenConnection admitted = context.Features.GetRequiredFeature<OpenConnection>();
        admitted.HoldFor(RequestGraceMs);
        try
        {
            await next(context);
        }
        finally
        {
            admitted.HoldFor(IdleGraceMs);
        }
    }

    public async ValueTask<IConnectionListener> BindAsync(EndPoint endpoint, CancellationToken cancellationToken = default) =>
        new LimitingListener(await sockets.BindAsync(endpoint, cancellationToken), this);

    // This runs in the accept loop, so a burst waits in the listen queue and takes no descriptors.
    private async Task AdmitAsync(ConnectionContext connection)
    {
        var admitted = new OpenConnection(connection);
        while (!TryAdmit(admitted))
            await Task.Delay(IdleGraceMs / 10);

        connection.Features.Set(admitted);
        connection.ConnectionClosed.Register(() =>
        {
            lock (_gate)
                _open.Remove(admitted);
        });
    }

    private bool TryAdmit(OpenConnection admitted)
    {
        OpenConnection? idlest = null;
        lock (_gate)
        {
            if (_open.Count == MaxConnections)
            {
                idlest = _open.MinBy(open => open.HeldUntilMs)!;
                if (idlest.HeldUntilMs > Environment.TickCount64)
                    return false;

                _open.Remove(idlest);
            }

            admitted.HoldFor(IdleGraceMs);
            _open.Add(admitted);
        }

        idlest?.Connection.Abort();
        return true;
    }

    private sealed class OpenConnection(ConnectionContext connection)
    {
        private long _heldUntilMs;

        public ConnectionContext Connection => connection;

        public long HeldUntilMs => Volatile.Read(ref _heldUntilMs);

        public void HoldFor(int milliseconds) => Volatile.Write(ref _heldUntilMs, Environment.TickCount64 + milliseconds);
    }

    private sealed class LimitingListener(IConnectionListener listener, AdminConnectionLimit limit) : IConnectionListener
    {
        public EndPoint EndPoint => listener.EndPoint;

        public async ValueTask<ConnectionContext?> AcceptAsync(CancellationToken cancellationToken = default)
        {
            ConnectionContext? connection = await listener.AcceptAsync(cancellationToken);
            if (connection is not null)
                await limit.AdmitAsync(connection);

            return connection;
        }

        public ValueTask UnbindAsync(CancellationToken cancellationToken = default) => listener.UnbindAsync(cancellationToken);

        public ValueTask DisposeAsync() => listener.DisposeAsync();
    }
}

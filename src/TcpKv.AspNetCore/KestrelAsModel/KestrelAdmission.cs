using System.Net;
using Microsoft.AspNetCore.Connections;
using TcpKv.Engine.Core;

namespace TcpKv.AspNetCore.KestrelAsModel;

/// <summary>
/// Applies <c>MaxConnections</c> inside Kestrel's accept loop. Kestrel's own limit refuses later, on another thread,
/// so a burst could still use up the descriptors, and the accept loop then spins.
/// </summary>
internal sealed class KestrelAdmission(IConnectionListenerFactory sockets, Admission admission, Action<EndPoint> onUnbind) : IConnectionListenerFactory
{
    public async ValueTask<IConnectionListener> BindAsync(EndPoint endpoint, CancellationToken cancellationToken = default) =>
        new AdmittingListener(await sockets.BindAsync(endpoint, cancellationToken), admission, () => onUnbind(endpoint));

    private sealed class AdmittingListener(IConnectionListener listener, Admission admission, Action onUnbind) : IConnectionListener
    {
        public EndPoint EndPoint => listener.EndPoint;

        public async ValueTask<ConnectionContext?> AcceptAsync(CancellationToken cancellationToken = default)
        {
            while (await listener.AcceptAsync(cancellationToken) is { } connection)
            {
                if (admission.TryAdmit()) return connection;

                await connection.DisposeAsync();
            }
            return null;
        }

        public ValueTask UnbindAsync(CancellationToken cancellationToken = default)
        {
            onUnbind();
            return listener.UnbindAsync(cancellationToken);
        }

        public ValueTask DisposeAsync() => listener.DisposeAsync();
    }
}

using TcpKv.Engine.Core;
using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Models.Loops;

/// <summary>Loops of the engine's own, on epoll or io_uring. Every loop accepts, and the balancer says which one serves.</summary>
internal sealed class LoopModel : Model
{
    private static readonly TimeSpan JoinTimeout = TimeSpan.FromSeconds(1);

    private readonly List<Loop> _loops = [];
    private readonly LoopBalancer _balancer;

    /// <exception cref="IOException">The system refused something that a loop needs.</exception>
    public LoopModel(ServerContext server, Func<LoopModel, Loop> createLoop) : base(server)
    {
        LoopCount = server.Options.Loops ?? Environment.ProcessorCount;
        try
        {
            for (int index = 0; index < LoopCount; index++) _loops.Add(server.Options.SharesLoops ? createLoop(this) : StartLoop(index, createLoop));
        }
        catch
        {
            Dispose();
            throw;
        }
        Loads = [.. _loops.Select(loop => loop.Load)];
        _balancer = new LoopBalancer(server.Options.Balancer, Loads);
    }

    public int LoopCount { get; }

    public override IReadOnlyList<LoopLoad> Loads { get; }

    /// <summary>Picks the loop for a connection that <paramref name="acceptor"/> accepted. Any loop may call it.</summary>
    public Loop Assign(Listener listener, Loop acceptor)
    {
        Loop loop = listener.Options.ShortLived ? acceptor : _loops[_balancer.Pick()];
        loop.Load.AddConnections(1);
        return loop;
    }

    public override void ScheduleAllConnections() => _loops.ForEach(loop => loop.Post(loop.ScheduleAllConnections));

    public override void Dispose()
    {
        _loops.ForEach(loop => loop.Post(loop.Stop));
        // A loop that a handler has stuck is left behind; it is a background thread.
        _loops.ForEach(loop => loop.Ended.Wait(JoinTimeout));
    }

    protected override void StartAccepting(ListenSocket port)
    {
        port.Socket.Blocking = false;
        int descriptor = (int)port.Socket.Handle;
        _loops.ForEach(loop => loop.Post(() => loop.AddPort(port, descriptor)));
    }

    // A loop stops watching an inherited socket when it next hears from it.
    protected override void StopAccepting(ListenSocket port)
    {
        if (!port.IsInherited) LinuxSocket.StopListening((int)port.Socket.Handle);
    }

    protected override async Task ReleaseAsync(ListenSocket port)
    {
        await Task.WhenAll(_loops.Select(loop => loop.ReleasePortAsync(port))).ConfigureAwait(false);
        port.Close();
    }

    // A loop is made on its own thread, because a ring belongs to the thread that made it.
    private Loop StartLoop(int index, Func<LoopModel, Loop> createLoop)
    {
        var created = new TaskCompletionSource<Loop>();
        new Thread(Run) { Name = $"TcpKv loop {index}", IsBackground = true }.UnsafeStart();
        return created.Task.GetAwaiter().GetResult();

        void Run()
        {
            try
            {
                created.SetResult(createLoop(this));
            }
            catch (IOException error)
            {
                created.SetException(error);
                return;
            }
            created.Task.Result.Run();
        }
    }
}

namespace TcpKv.Engine.Core;

/// <summary>
/// The async handlers whose continuations wait for one shared thread. If a handler blocks that thread, it may be waiting
/// for a task that another of them began, as with a shared cache, so their continuations then go to the thread pool.
/// </summary>
internal class PendingContinuations
{
    private readonly HashSet<IOwner> _owners = [];

    public interface IOwner
    {
        /// <summary>Has the thread pool run what has been posted so far.</summary>
        void Offload();
    }

    public void Add(IOwner owner)
    {
        lock (_owners) _owners.Add(owner);
    }

    public void Remove(IOwner owner)
    {
        lock (_owners) _owners.Remove(owner);
    }

    public void OffloadAll()
    {
        lock (_owners)
        {
            foreach (IOwner owner in _owners) owner.Offload();
        }
    }

    /// <summary>A test's clock stands still while its thread is blocked. This fires its next timer, if that much time has passed.</summary>
    public virtual bool TryFireTimer(TimeSpan blockedFor) => false;
}

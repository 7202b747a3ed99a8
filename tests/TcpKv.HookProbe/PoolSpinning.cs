using System.Reflection;

namespace TcpKv.HookProbe;

internal static class PoolSpinning
{
    /// <summary>The limit that the thread pool really uses, which no setting can change once this has been read.</summary>
    public static object? ReadLimit()
    {
        const BindingFlags Private = BindingFlags.NonPublic | BindingFlags.Static | BindingFlags.Instance;
        object semaphore = Type.GetType("System.Threading.PortableThreadPool+WorkerThread")!.GetField("s_semaphore", Private)!.GetValue(null)!;
        return semaphore.GetType().GetFields(Private).Single(field => field.Name is "_spinCount" or "_maxSpinCount").GetValue(semaphore);
    }
}

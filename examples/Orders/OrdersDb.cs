using Microsoft.EntityFrameworkCore;

namespace Orders;

internal sealed class OrdersDb(DbContextOptions<OrdersDb> options) : DbContext(options)
{
    public DbSet<Product> Products => Set<Product>();

    public DbSet<Order> Orders => Set<Order>();

    protected override void OnModelCreating(ModelBuilder modelBuilder) =>
        modelBuilder.Entity<Product>().HasData(Enumerable.Range(1, 100).Select(id => new Product(id, $"Product {id}", 4.5m + (id % 20))));
}

internal sealed record Product(int Id, string Name, decimal Price);

internal sealed class Order
{
    public long Id { get; set; }

    public int ProductId { get; set; }

    public int Quantity { get; set; }

    public decimal Total { get; set; }
}

internal sealed record NewOrder(int Product, int Quantity);
